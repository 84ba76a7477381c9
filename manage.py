#!/usr/bin/env python
from checkpoints_site.cli import main

if __name__ == "__main__":
    main()
