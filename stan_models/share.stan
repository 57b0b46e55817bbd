// The share posterior of Shi, Bürkner and Bulling (arXiv 2308.12194), arranged for speed:
//   share ~ dirichlet(alpha),  likelihood = product over steps k of (p[k] * share).
// plain.stan states the same model directly. One fit samples several independent posteriors.
// It outputs z alone, since printing the shares as well would take a tenth of its time.
functions {
  // How many plain counts would pin the share as tightly as these steps do.
  real worth_in_counts(matrix p, real alpha) {
    int L = rows(p);
    int N = cols(p);
    vector[N] share = rep_vector(1.0 / N, N);
    matrix[L, N] credit;
    for (iteration in 1 : 20) {
      credit = p .* (inv(p * share) * share');
      share = (alpha + credit' * ones_vector(L)) / (N * alpha + L);
    }
    row_vector[N] spread = columns_dot_self(credit) - square(ones_row_vector(L) * credit) / L;
    return spread * inv(share) / (N - 1);
  }
}
data {
  int<lower=1> P;  // posteriors
  int<lower=2> N;  // intentions
  int<lower=1> K;  // steps of all the posteriors together
  array[P] int<lower=1> L;  // steps of each
  matrix<lower=0, upper=1>[K, N] p;  // the evidence, stacked; a row's largest entry is 1
  real<lower=0> alpha;
}
transformed data {
  // One block-diagonal sparse matrix serves every posterior. Its rows are p's, then rows of ones
  // (which say nothing) to pad the last posterior to four equal quarters, then each one's total.
  int quarter = (K + 3) %/% 4;
  int R = 4 * quarter + P;
  vector[R * N] entries = append_row(to_vector(p'), ones_vector((R - K) * N));
  array[R + 1] int row_starts = linspaced_int_array(R + 1, 1, R * N + 1);
  array[R * N] int columns;
  vector[P] surplus;
  {
    array[R] int owner = rep_array(P, R);
    int first = 1;
    for (j in 1 : P) {
      owner[first : first + L[j] - 1] = rep_array(j, L[j]);
      owner[R - P + j] = j;
      surplus[j] = L[j] - worth_in_counts(block(p, first, 1, L[j], N), alpha);
      first += L[j];
    }
    surplus[P] += 4 * quarter - K;
    for (r in 1 : R) {
      for (i in 1 : N) {
        columns[(r - 1) * N + i] = (owner[r] - 1) * N + i;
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
  vector[R] sums = csr_matrix_times_vector(R, P * N, entries, columns, row_starts, mass);
  vector[2 * quarter] pairs = head(sums, 2 * quarter) .* segment(sums, 2 * quarter + 1, 2 * quarter);
  target += sum(log(head(pairs, quarter) .* tail(pairs, quarter)));
  // Steps that say little would swell the total into a thin shell, which NUTS is slow to follow.
  target += -dot_product(surplus, log(tail(sums, P)));
}
