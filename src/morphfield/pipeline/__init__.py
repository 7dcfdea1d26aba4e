"""The stages of a build, and of the commands that bring in or make more shapes."""
