image: docker.io/library/busybox:1.36
greeting: ""
bucket: ""
