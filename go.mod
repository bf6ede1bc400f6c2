module omnimcp

go 1.26.0
