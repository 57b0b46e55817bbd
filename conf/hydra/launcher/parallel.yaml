# A job on each core of this machine. Needs the `joblib` extra.
defaults:
  - joblib

# Jobs that an earlier launch finished return at once, and joblib would then batch the long ones.
batch_size: 1
