"""The part of an object that is modelled: finding cuts, and carrying a region from one subject to another."""
