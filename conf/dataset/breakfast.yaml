# People making ten dishes (Kuehne, Arslan and Serre 2014).
_target_: intentinf.data.config.BreakfastConfig
name: breakfast
path: null  # the folder of XML files, or a tar or zip archive of it
fold: 1  # which of the four official groups of participants is tested
