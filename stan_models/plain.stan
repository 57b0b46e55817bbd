// The model of share.stan, written as the paper states it. Start from this one to write your own.
data {
  int<lower=1> P;  // posteriors
  int<lower=2> N;  // intentions
  int<lower=1> K;  // steps of all the posteriors together
  array[P] int<lower=1> L;  // steps of each
  matrix<lower=0, upper=1>[K, N] p;  // the evidence, stacked; a row's largest entry is 1
  real<lower=0> alpha;
}
parameters {
  array[P] simplex[N] share;
}
model {
  int first = 1;
  for (j in 1 : P) {
    share[j] ~ dirichlet(rep_vector(alpha, N));
    target += sum(log(block(p, first, 1, L[j], N) * share[j]));
    first += L[j];
  }
}
