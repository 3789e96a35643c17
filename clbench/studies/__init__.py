"""Many runs, from a study file, on local workers or Slurm."""
