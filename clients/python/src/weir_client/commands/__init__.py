"""A method for each of Weir's commands. `Weir` and `AsyncWeir` have them all."""
