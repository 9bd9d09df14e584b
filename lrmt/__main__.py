from lrmt.cli import main

main()
