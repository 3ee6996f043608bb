"""The commands, as functions: each joins the packages below into one job."""
