// The share posterior of Shi, Bürkner and Bulling (arXiv 2308.12194):
//   share ~ dirichlet(alpha),  likelihood = product over steps k of (p[k] * share).
// One fit samples several independent posteriors, which spreads the sampler's overhead.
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
  vector[K * N] entries = to_vector(p');
  array[K * N] int columns;
  array[K + 1] int row_starts = linspaced_int_array(K + 1, 1, K * N + 1);
  {
    int entry = 1;
    for (j in 1 : P) {
      for (k in 1 : L[j]) {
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
  // share = mass / sum(mass), with mass ~ gamma(alpha, rate). The likelihood is homogeneous in
  // mass, so leaving it unnormalised changes the posterior of sum(mass) and not that of share.
  // The square root of a gamma variable is nearly normal, which NUTS crosses in few steps.
  vector[P * N] root = log1p_exp(z);
  vector[P * N] mass = square(root);
  target += -0.25 * sum(mass) + (2 * alpha - 1) * sum(log(root)) + sum(z) - sum(root);
  target += sum(log(csr_matrix_times_vector(K, P * N, entries, columns, row_starts, mass)));
}
generated quantities {
  array[P] vector[N] share;
  for (j in 1 : P) {
    share[j] = square(log1p_exp(segment(z, (j - 1) * N + 1, N)));
    share[j] /= sum(share[j]);
  }
}
