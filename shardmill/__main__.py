from shardmill.cli.command import main

main()
