routes:
  - name: pro
    match: {headers: {x-plan: pro}}
    by: [secret:x-api-key]
    limit: 6000/h
  - name: free
    except: {headers: {x-plan: pro}}
    by: [address]
    limit: 60/h
