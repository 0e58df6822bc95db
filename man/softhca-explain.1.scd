softhca-explain(1)

# NAME

softhca-explain - diagnose a packet capture from any adapter

# SYNOPSIS

*softhca explain* [options] [--] CAPTURE...

# DESCRIPTION

Sums up the InfiniBand, RoCE and iWARP conversations in pcap or pcapng files,
gzipped or not, and shows each finding with the packets around it. Several files
are one story, such as one from each node. *-*, or no name, is standard input.
Exits 1 if a finding is an error, 2 if a file is unreadable, 125 when softhca
fails, and otherwise 0.

# OPTIONS

*--json*
	print JSON, one object a line

*--html* _FILE_
	also write one self-contained web page

*-h*, *--help*
	show this help

# EXAMPLE

```
softhca explain client.pcap server.pcap --html story.html
```

# SEE ALSO

*softhca*(1), and _docs/captures.md_ in _share/doc/softhca_.
