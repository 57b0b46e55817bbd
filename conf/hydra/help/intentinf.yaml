app_name: intentinf
template: |-
  Infer what someone intends from the actions they have taken so far, and how sure that is.

  Usage: intentinf [-m] [KEY=VALUE ...]      In a checkout: python run.py [-m] [KEY=VALUE ...]

    intentinf -m intention=0,1,2                     a job per intention, then the Bayesian stage
    intentinf -m intention=each model=lstm,gru       a result per variant, then a comparison
    intentinf dataset=events dataset.path=log.csv    your own log, in one process
    intentinf sampler=filter                         the same posteriors without MCMC

  Tasks
    task=train                          networks, posteriors and a report, into output_dir
    task=describe                       what was read from the data set
    task=infer from_dir=DIR             the Bayesian stage again, from DIR's evidence or an .npz
    task=predict model_dir=DIR/model    a saved model on the data set
    task=track model_dir=DIR/model      live beliefs; JSON lines in and out
    task=export model_dir=DIR/model     the whole model as output_dir/model.onnx
    task=cross_validate                 scores by cross-validation within the training data
    task=doctor                         versions, CmdStan, compiler, GPU and W&B, with fixes

  To carry on after a failure or a kill, run the same command with the same output_dir.

  Flags
    -m, --multirun       sweep over values that commas separate
    --config-dir DIR     add your own config files, such as DIR/model/mine.yaml
    --cfg job            print the config and stop
    hydra/launcher=parallel (this machine's cores) or slurm spreads a sweep's jobs

  Groups (choose one as in model=gru; with --help, that shows its keys below)
  $APP_CONFIG_GROUPS
  Keys (set one as in trainer.max_epochs=20)
  $CONFIG
