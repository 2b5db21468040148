// Generated. Do not edit.
