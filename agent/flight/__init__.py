"""The flight log: each process's recent samples in a file that outlives it."""
