"""What people can ask of a Tidewheel, embedded or deployed. The command line and the API are thin over this."""
