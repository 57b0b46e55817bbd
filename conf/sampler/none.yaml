# The probability alone; the share's columns stay empty.
_target_: intentinf.bayes.config.NoSamplerConfig
name: none
