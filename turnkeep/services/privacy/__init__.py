"""Personal data: subjects, erasure, holds, retention, key rotation and exports."""
