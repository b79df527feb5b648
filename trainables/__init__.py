"""How one model trains and is scored. Only `tune` needs Ray; nothing here needs MLflow."""
