"""What goes wrong, and when: scheduled faults and churn."""
