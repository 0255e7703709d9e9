"""A bag's files as serialized messages.

rosbags reads only a file that was closed properly, and holds an entry for each message of a ROS 1 bag in memory.
"""
