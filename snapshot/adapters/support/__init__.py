"""Building blocks that several libraries' adapters share. Nothing here registers one."""
