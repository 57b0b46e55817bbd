# Counts, each order smoothed towards the one below. It trains at once.
_target_: intentinf.networks.ngram.NGram
name: ngram  # in reports
order: 3
smoothing: 4.0  # pseudo-counts
