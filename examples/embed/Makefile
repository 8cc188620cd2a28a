# Builds against an installed Stitch. The run path lets the host find it in any prefix.
host: host.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $$(pkg-config --cflags --libs stitch) \
	  -Wl,-rpath,"$$(pkg-config --variable=libdir stitch)"
