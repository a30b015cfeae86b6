from bindprobe.cli import main

main()
