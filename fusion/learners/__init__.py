"""Steps that learn class scores from features."""
