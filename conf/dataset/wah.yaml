# Watch-And-Help's official episodes (Puig et al. 2021).
_target_: intentinf.data.config.WahConfig
name: wah
path: null  # watch_data.zip, or its folder
all_activities: false  # all five, not only the paper's three
seed: 0  # deals test sequences to virtual users
