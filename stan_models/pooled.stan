// Shares pooled over a study. A cell is one group's sequences of one true intention. Their shares
// lie around the cell's own, on the log scale:
//   group_share ~ dirichlet(alpha),  log share = log group_share + spread * normal + a constant.
// It reads the labels, so it describes behaviour and predicts nothing.
data {
  int<lower=1> P;  // sequences
  int<lower=2> N;  // intentions
  int<lower=1> K;  // steps of all the sequences together
  array[P] int<lower=1> L;  // steps of each
  matrix<lower=0, upper=1>[K, N] p;  // the evidence, stacked; a row's largest entry is 1
  real<lower=0> alpha;
  int<lower=1> G;  // groups
  int<lower=1> C;  // cells
  array[P] int<lower=1, upper=G> group;
  array[P] int<lower=1, upper=N> intention;  // the true one
  array[P] int<lower=1, upper=C> cell;
}
transformed data {
  // One sparse matrix gives every step's likelihood, and then every sequence's total.
  vector[(K + P) * N] entries = append_row(to_vector(p'), ones_vector(P * N));
  array[K + P + 1] int row_starts = linspaced_int_array(K + P + 1, 1, (K + P) * N + 1);
  array[(K + P) * N] int columns;
  vector[K + P] powers = append_row(ones_vector(K), -to_vector(L));
  {
    array[K + P] int owner;
    int first = 1;
    for (j in 1 : P) {
      owner[first : first + L[j] - 1] = rep_array(j, L[j]);
      owner[K + j] = j;
      first += L[j];
    }
    for (r in 1 : K + P) {
      for (i in 1 : N) {
        columns[(r - 1) * N + i] = (owner[r] - 1) * N + i;
      }
    }
  }
}
parameters {
  // group_share is a column of gamma masses over its sum. Their roots, as in share.stan, are nearly
  // normal, and root = log1p_exp(z).
  matrix[N, C] z;
  real<lower=0> spread;
  matrix[N, P] deviation;
}
model {
  matrix[N, C] root = log1p_exp(z);
  matrix[N, C] log_root = log(root);
  target += (2 * alpha - 1) * sum(log_root) - 0.25 * dot_self(to_vector(root));
  target += sum(z) - sum(root);  // the Jacobian of root
  spread ~ std_normal();
  target += -0.5 * dot_self(to_vector(deviation));

  vector[P * N] mass = to_vector(exp(2 * log_root[ : , cell] + spread * deviation));
  target += dot_product(powers, log(csr_matrix_times_vector(K + P, P * N, entries, columns, row_starts, mass)));
}
generated quantities {
  array[C] vector[N] group_share;
  array[P] vector[N] share;
  for (c in 1 : C) {
    group_share[c] = softmax(2 * log(log1p_exp(z[ : , c])));
  }
  for (j in 1 : P) {
    share[j] = softmax(log(group_share[cell[j]]) + spread * deviation[ : , j]);
  }
}
