"""`python -m wyoming_pockettts`."""

from wyoming_pockettts.cli.main import main

raise SystemExit(main())
