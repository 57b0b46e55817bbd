// The benchmark's baseline: the paper's formula on every network's whole prediction.
data {
  int<lower=1> L;  // steps
  int<lower=2> M;  // actions
  int<lower=2> N;  // intentions
  array[L] matrix[M, N] predictions;
  array[L] int<lower=1, upper=M> actions;
}
parameters {
  simplex[N] share;
}
model {
  share ~ dirichlet(ones_vector(N));
  for (k in 1 : L) {
    actions[k] ~ categorical(predictions[k] * share);
  }
}
