"""What the text formats share: their lines, numbers, dates and missing values."""
