"""Making a step's writes durable: at once, or every few seconds."""
