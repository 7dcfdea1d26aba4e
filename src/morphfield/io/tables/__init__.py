"""Tables, as text and as workbooks."""
