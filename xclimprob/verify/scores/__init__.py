"""The scores, and the sums behind them."""
