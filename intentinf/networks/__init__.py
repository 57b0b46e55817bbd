"""Next-action networks: plain torch modules behind one small interface."""
