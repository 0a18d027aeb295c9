"""What the real provider wheels expect of Airflow's core."""
