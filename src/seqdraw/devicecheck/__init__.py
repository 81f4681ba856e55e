"""`scripts/check_device.py`: is this device right, and how long would each table take on it?"""
