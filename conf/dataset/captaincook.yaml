# People following 24 recipes, each step cut to its verb (Peddi et al. 2023).
_target_: intentinf.data.config.CaptainCookConfig
name: captaincook
path: null  # a folder with the two JSON files; without it they are downloaded
