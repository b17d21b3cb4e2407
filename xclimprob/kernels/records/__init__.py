"""What the forecasters of a record share."""
