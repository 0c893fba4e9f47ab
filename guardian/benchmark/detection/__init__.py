"""Static analysis of a project, which finds its benchmark suites. No project code is run."""
