from displace_ros.cli.main import main

main()
