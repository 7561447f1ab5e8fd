apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        torchmem/scrape: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false  # A Service named torchmem would set TORCHMEM_PORT.
      terminationGracePeriodSeconds: 60
      securityContext:
        # One user for both containers: the runtime folder is private to its owner.
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        # A sidecar has a cgroup of its own, so it can still report a job that the kernel killed.
        - name: torchmem
          image: training-image
          restartPolicy: Always
          command: [torchmem, serve, --host, 0.0.0.0, --port, "21400", --runtime-dir, /run/torchmem/agent]
          ports:
            - {name: torchmem, containerPort: 21400}
          lifecycle:
            # Lets Prometheus scrape the job's last state, then saves the evidence of a death before the pod goes.
            preStop:
              exec:
                command: [sh, -c, "sleep 40; torchmem postmortem --runtime-dir /run/torchmem/agent"]
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runtime, mountPath: /run/torchmem}
            - {name: incidents, mountPath: /incidents}

      containers:
        - name: train
          image: training-image
          command: [torchmem, run, /app/train.py]
          env:
            - {name: TORCHMEM_PORT, value: "off"}
            # A subfolder, because the volume's root belongs to root. The agent makes it.
            - {name: TORCHMEM_RUNTIME_DIR, value: /run/torchmem/agent}
            - {name: TORCHMEM_DIR, value: /incidents}
            - name: TORCHMEM_RUN
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
            # torch wants a user name and a place for its caches; the image may know no user 1000.
            - {name: USER, value: train}
            - {name: HOME, value: /tmp}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runtime, mountPath: /run/torchmem}
            - {name: incidents, mountPath: /incidents}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}

      volumes:
        - name: runtime
          emptyDir: {sizeLimit: 1Gi}
        - name: incidents
          persistentVolumeClaim: {claimName: torchmem-incidents}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
        - name: tmp
          emptyDir: {}
