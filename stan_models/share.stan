// The share posterior of Shi, Bürkner and Bulling (arXiv 2308.12194), arranged for speed:
//   share ~ dirichlet(alpha),  likelihood = product over steps k of (p[k] * share).
// plain.stan states the same model directly. One fit samples several independent posteriors.
data {
  int<lower=1> P;  // posteriors
  int<lower=2> N;  // intentions
  int<lower=1> K;  // steps of all the posteriors together
  array[P] int<lower=1> L;  // steps of each
  matrix<lower=0, upper=1>[K, N] p;  // the evidence, stacked; a row's largest entry is 1
  real<lower=0> alpha;
}
transformed data {
  // p as one block-diagonal sparse matrix, so that a single product serves every posterior.
  // Rows of ones, which say nothing, pad the last posterior until the rows make four quarters.
  int quarter = (K + 3) %/% 4;
  int R = 4 * quarter;
  vector[R * N] entries = append_row(to_vector(p'), ones_vector((R - K) * N));
  array[R + 1] int row_starts = linspaced_int_array(R + 1, 1, R * N + 1);
  array[R * N] int columns;
  {
    int entry = 1;
    for (j in 1 : P) {
      for (k in 1 : L[j] + (j == P) * (R - K)) {
        for (i in 1 : N) {
          columns[entry] = (j - 1) * N + i;
          entry += 1;
        }
      }
    }
  }
}
parameters {
  vector[P * N] z;
}
model {
  // share = mass / sum(mass), with mass ~ gamma(alpha, 1/4). The likelihood is homogeneous in
  // mass, so leaving it unnormalised changes the posterior of sum(mass) and not that of share.
  // The root of such a mass is nearly normal with unit variance, which NUTS crosses in few steps.
  vector[P * N] root = log1p_exp(z);
  vector[P * N] mass = square(root);
  target += (2 * alpha - 1) * sum(log(root)) - 0.25 * dot_self(root);
  target += sum(z) - sum(root);  // the Jacobian of root

  // Logarithms cost the most, so four steps share one.
  vector[R] steps = csr_matrix_times_vector(R, P * N, entries, columns, row_starts, mass);
  vector[2 * quarter] pairs = head(steps, 2 * quarter) .* tail(steps, 2 * quarter);
  target += sum(log(head(pairs, quarter) .* tail(pairs, quarter)));
}
generated quantities {
  array[P] vector[N] share;
  for (j in 1 : P) {
    vector[N] own = segment(z, (j - 1) * N + 1, N);
    share[j] = square(log1p_exp(own));
    share[j] /= sum(share[j]);
  }
}
