module gowebhook

go 1.22
