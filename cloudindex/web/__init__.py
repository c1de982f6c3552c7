"""The page behind `cloudindex serve`."""
