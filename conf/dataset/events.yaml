# Your own log.
_target_: intentinf.data.config.EventsConfig
name: events
path: null  # a file, or a folder of files

# A column left at null is recognised by its name, and '' means that there is none.
sequence_column: null  # these three may be lists of columns to join
action_column: null
order_column: null
intention_column: null
user_column: null
time_column: null  # gives the gaps between rows

feature_columns: null  # [a,b,emb_*]: other columns to learn from, numeric or categorical
probability_prefix: null  # with 'p:', the columns p:ACTION hold a recogniser's probabilities
probability_column: null  # or this one does, as JSON objects

action_separator: null  # for a cell that holds all of a sequence's actions
case_sensitive: false  # keep actions apart that differ only in case
day_first: null  # whether 01/02/2024 is in February
encoding: null  # needed unless it is UTF-8, UTF-16 or UTF-32
sheet: null
records: null  # the key of a JSON object's list of events
columns: null  # [a,b]: their names, where a file has no header
path_pattern: null  # '{user}_{intention}' takes columns from each file's name or path
labels: null  # a second table, joined by sequence id or by time
cut: null  # cuts streams where the label changes (intention), or at a pause (30min)
merge_repeats: null  # true makes one action of a run of frames
keep: null  # {COLUMN: VALUE} keeps only the rows with that value
join_files: false  # whether an id that is in several files is one sequence

split_column: null
test_fraction: 0.2  # held out when the log does not say what to test on
seed: 0  # decides which
max_actions: null  # keep the commonest this many, and pool the rest
intentions: null  # keep only these, in this order
