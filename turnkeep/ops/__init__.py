"""What an operator watches: health, metrics and logs. None of it holds content, or names a person."""
