"""The share without MCMC."""
