"""Tables as people save them: `table.Table` reads one, and `writer.Writer` writes one."""
