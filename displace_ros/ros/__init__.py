"""The nodes. No other package imports rclpy."""
