"""What people do to runs. The pages, the API and the commands all come through here."""
